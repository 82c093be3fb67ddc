"""`lineguard demo`: the whole product on a simulated steel strip."""
