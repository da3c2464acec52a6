# A reader's project, for the manual's examples.
test:
	viaduct bench --ops send --sizes 8 --measure latency --seconds 0.01

# The README builds Viaduct itself, whose demo the test `install` runs.
demo:
