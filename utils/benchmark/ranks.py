"""Times a training step on two MPI ranks, with half a batch each, against one with all of it."""

# Two ranks on this machine, through shared memory, whoever the user and however few the cores.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
MPIRUN += ["--mca", "btl", "self,sm", "--mca", "pml", "ob1"]
