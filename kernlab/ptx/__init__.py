"""What limits each kernel of a PTX file, what a change did to it, and on which source line."""
