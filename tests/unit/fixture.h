#pragma once

/* cmocka, with the headers that it needs first, and a folder of its own for each test. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* *state is the path of a new, empty folder, which is removed afterwards. */
int folder_setup(void **state);
int folder_teardown(void **state);
#define folder_test(f) cmocka_unit_test_setup_teardown(f, folder_setup, folder_teardown)

void check_contains(const char *text, const char *part, const char *file, int line);
#define assert_contains(text, part) check_contains((text), (part), __FILE__, __LINE__)
