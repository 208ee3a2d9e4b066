"""The engine. It trains stages, and knows no paper."""
