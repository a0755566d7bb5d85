"""Compiled drivers: they rank tables, grow trees and walk them."""
