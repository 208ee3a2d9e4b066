"""The boxes of the people in a room: from files, or from a detector."""
