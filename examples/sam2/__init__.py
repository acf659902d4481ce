"""From a policy's prompts, through SAM 2, to masks and their J&F. SAM 2 is no part of trackscore."""
