"""Users' tables in, validated arrays out."""
