"""The attribute hierarchy method."""
