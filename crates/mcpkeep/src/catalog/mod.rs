//! Servers that a person or the model can enable by name.
