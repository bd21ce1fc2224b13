"""A model in the formats of other runtimes. Exporters read its trees and its schema."""
