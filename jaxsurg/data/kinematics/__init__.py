"""Tables of robot kinematics: reading a file, finding its clock, and choosing the columns that are inputs."""
