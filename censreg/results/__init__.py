"""What a fit returns, whatever the method."""
