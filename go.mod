module sermo

go 1.26.0
