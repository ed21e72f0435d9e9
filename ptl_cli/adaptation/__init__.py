"""Teaching a layer to undo camera angles, from upright images without labels."""
