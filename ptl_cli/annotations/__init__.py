"""Labels that have a place in their image, and move with it: YOLO, COCO and masks."""
