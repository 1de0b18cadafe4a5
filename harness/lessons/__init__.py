"""The scripts that `harness lesson` runs and copies. They use only the public interface."""
