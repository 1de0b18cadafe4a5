"""Joints and expectations of a network, from any method that answers its marginals."""
