"""The pages and what their forms do, one module for each kind of thing."""
