"""What a paper reports of a microstructure beside its properties: fractions, connections, areas and sizes."""
