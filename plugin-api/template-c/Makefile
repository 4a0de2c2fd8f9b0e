CFLAGS ?= -O2 -g -Wall -Wextra

libtemplate.so: $(wildcard *.c *.h) Makefile
	$(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -fvisibility=hidden -Wl,--no-undefined $(LDFLAGS) -o $@ $(filter %.c,$^) $(LDLIBS)
