"""The passes that give open sizes their values, and that reshape or remove control flow."""
