"""The numbers behind quantization: profiles, their files, and the choice of scales."""
