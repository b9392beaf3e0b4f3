/* Switches to the owner of the state folder. Only the effective ids change, so that a command can switch back to
 * root. */

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/command.h"

int command_become_owner(Command *c, Error *error) {
        const struct passwd *user;
        struct stat st;

        if (geteuid() != 0 || stat(c->config->state_folder, &st) < 0 || st.st_uid == 0)
                return 0;

        FOREACH_ARRAY(server, c->config->servers, c->config->n_servers)
                endpoint_keep_credential(&server->endpoint);
        FOREACH_ARRAY(destination, c->config->destinations, c->config->n_destinations)
                endpoint_keep_credential(&destination->endpoint);

        user = getpwuid(st.st_uid);
        if ((user ? initgroups(user->pw_name, user->pw_gid) : setgroups(0, NULL)) < 0 ||
            setegid(user ? user->pw_gid : st.st_gid) < 0 || seteuid(st.st_uid) < 0)
                return error_set(error, -errno, MSG_COMMAND_FAILED, "Cannot act as the owner of %s: %m.",
                                 c->config->state_folder);

        /* libpq looks for its files in $HOME. */
        if (setenv("HOME", user ? user->pw_dir : "/", true) < 0)
                out_of_memory();
        return 0;
}

int command_become_root(Error *error) {
        if (getuid() == 0 && (seteuid(0) < 0 || setegid(getgid()) < 0))
                return error_set(error, -errno, MSG_COMMAND_FAILED, "Cannot act as root again: %m.");
        return 0;
}
