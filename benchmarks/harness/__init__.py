"""From run specs to stored records."""
