   2 first
1 4000 1
2 5000 1
   3 second
1 6e3 0
2 7e3 1
3 8e3 0
