static int square(int n) {
	return n * n;
}
static int never(void) {
  return 7; // </script><script>document.title = 'ran'</script><!--
}
int run(int rounds) {
  int sum = 0;
  for (int i = 0; i < rounds; i++)
    sum += square(i);
  if (rounds > 100)
    sum += never();
  return sum;
}
