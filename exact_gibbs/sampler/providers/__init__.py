"""The sources of draws that are intercepted."""
