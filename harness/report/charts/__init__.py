"""Figures as Plotly specifications, which the page draws when they scroll into view."""
