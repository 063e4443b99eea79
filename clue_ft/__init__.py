"""Fine-tune Chinese encoders on CLUE. The public interface is the command line; see `python -m clue_ft --help`."""

__version__ = "0.1.0"
