"""The engine: levels, routing between them, and nuclei from the accepted pixels."""
