# The paper's four settings.
