"""The SLGAN network: encoders, generator, discriminator and their losses."""
