"""Text tables as people save them, which labels, kinematics, boxes and manifests are all read from."""
