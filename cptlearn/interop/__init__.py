"""Adapters to other libraries. Each is its own module, and imports the library it is named for."""
