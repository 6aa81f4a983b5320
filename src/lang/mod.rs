//! The policy language: text, then a syntax tree, then a checked [`Program`].
