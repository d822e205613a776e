"""The machine as Amaranth components. Importing these needs the extra `fpga`."""
