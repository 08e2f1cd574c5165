"""Where things go in a drawing. The templates turn that into SVG."""
