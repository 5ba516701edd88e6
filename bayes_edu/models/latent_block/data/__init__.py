"""Tables of answers in; the design and the coded answers out."""
