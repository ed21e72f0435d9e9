"""Labels that have a place in their image, and move with it.

Each format is one module (`yolo`, `coco`, `voc`, `labelme`, `masks`) that implements
`interface.Labels`. `layout.find_layout` decides which files of a folder are which.
"""
