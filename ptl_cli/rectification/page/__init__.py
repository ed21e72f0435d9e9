"""Finding a flat object's outline, and fitting its edges."""
