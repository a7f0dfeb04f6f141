"""The ways of learning a separation, and the referee that chooses among them."""
