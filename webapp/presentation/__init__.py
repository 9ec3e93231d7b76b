"""Layouts that the templates draw as SVG or HTML."""
