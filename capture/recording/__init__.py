"""From a campaign to stored traces."""
