"""The outcome's density times the law's, integrated over each row's bounds."""
