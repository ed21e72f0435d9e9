"""`ptl rectify`: from named inputs to aligned images, a record and a report."""
