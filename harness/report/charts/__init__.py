"""Each chart is defined once, as plain marks. Vega draws them, in the page and for export."""
