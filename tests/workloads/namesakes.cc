// Different functions with one name. It is compiled twice, as two files, and the second time with -DSECOND.
#include "burn.h"

#ifdef SECOND
#line 1 "second.cc"
static FRAME void helper() { burn(0.4); }
FRAME void second() { helper(); KEEP; }
#else
void second();
static FRAME void helper() { burn(0.2); }
FRAME void parse(int) { burn(0.2); }
FRAME void parse(double) { burn(0.4); }
int main() { parse(1); parse(1.0); helper(); second(); KEEP; }
#endif
