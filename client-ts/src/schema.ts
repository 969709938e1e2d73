// `make types` generates this file from the server's OpenAPI schema.
export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /** @enum {string} */
        AccessEnum: "read-write" | "read-only";
        /** @enum {string} */
        ActionEnum: "allow" | "deny";
        AmountsReply: {
            /** @description Executions, queued ones too. */
            running: number | null;
            containers: number | null;
            /** @description Files, artifacts and assets. */
            storage_bytes: number | null;
            /** @description They are counted only under a limit. */
            requests_per_minute: number | null;
        };
        ArtifactReply: {
            name: string;
            remote: string;
            description: string;
            size: number;
            imported_from: string | null;
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            pushed_at: string | null;
            default_branch: string;
            refs: {
                [key: string]: string;
            };
        };
        ArtifactSummaryReply: {
            name: string;
            remote: string;
            description: string;
            size: number;
            imported_from: string | null;
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            pushed_at: string | null;
        };
        ArtifactTokenReply: {
            id: number;
            prefix: string;
            scope: components["schemas"]["ScopeEnum"];
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at: string;
        };
        AssetReply: {
            id: string;
            url: string;
            name: string;
            path: string;
            size: number;
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at: string;
        };
        BackendReply: {
            id: string;
            name: string;
            kind: components["schemas"]["KindEnum"];
            access: components["schemas"]["AccessEnum"];
            max_timeout_ms: number;
            /** @description For bare imports. */
            modules: string[];
            available: boolean;
            reason: string | null;
        };
        /** @enum {string} */
        ChangeEnum: "added" | "modified" | "deleted" | "renamed";
        ChangedMountReply: {
            id: number;
            path: string;
            /** @description Null for the skills. */
            source: string | null;
            mode: string;
            /** @description unloaded, loaded, writing or failed. */
            state: string;
            /** @description For git, the commit. */
            version: string | null;
            /** @description Files that wait to be written back. */
            pending: number;
            skipped: components["schemas"]["SkippedReply"][];
            error: components["schemas"]["ProblemReply"] | null;
            /** Format: date-time */
            retry_at: string | null;
            /** Format: date-time */
            loaded_at: string | null;
            /** Format: date-time */
            created_at: string;
            /** @description The workspace's newest. */
            revision: number | null;
        };
        ChangesReply: {
            added: number;
            modified: number;
            deleted: number;
        };
        /** @enum {string} */
        CommitEnum: "always" | "on_success" | "never";
        CommittedReply: {
            /** @description Null if none was made. */
            revision: number | null;
            changes: components["schemas"]["ChangesReply"];
            /** @description Others' work that was overwritten. */
            conflicts: components["schemas"]["OverwrittenReply"][];
            skipped: components["schemas"]["SkippedReply"][];
        };
        ContainerFileReply: {
            path: string;
            size: number;
            /** @description Null outside /workspace, where files have no history. */
            revision: number | null;
        };
        ContainerStateReply: {
            state: components["schemas"]["StateEnum"];
            runtime: string | null;
            files: (components["schemas"]["FilesEnum"] | components["schemas"]["NullEnum"]) | null;
            /** @description Its kept system files, beyond the template's. */
            system_bytes: number;
            /**
             * Format: date-time
             * @description When a change to those was last saved.
             */
            saved_at: string | null;
        };
        DeletedWorkspaceReply: {
            /** Format: uuid */
            id: string;
            name: string;
            /** Format: date-time */
            deleted_at: string;
            /**
             * Format: date-time
             * @description It can be brought back until then.
             */
            erased_at: string;
        };
        DenialReply: {
            host: string;
            port: number;
            message: string;
            policy: string;
            rule: string;
        };
        DifferenceReply: {
            path: string;
            change: components["schemas"]["ChangeEnum"];
            old_path: string | null;
            /** @description Empty where git cannot express it. */
            patch: string | null;
            binary: boolean;
            /** @description A .gitignore covers it. */
            ignored: boolean;
            /** @description The patch is too large to be here. */
            truncated: boolean;
            type: string | null;
            old_type: string | null;
            mode: string | null;
            old_mode: string | null;
            size: number | null;
            old_size: number | null;
        };
        /** @enum {string} */
        EncodingEnum: "utf8" | "base64";
        EncodingReply: {
            path: string;
            revision: number;
            /** @description Null if it is not text. */
            encoding: string | null;
            /** @description The Python codec that reads it. */
            codec: string | null;
            /** @description It starts with a byte order mark. */
            bom: boolean;
            guessed: boolean;
        };
        EntryReply: {
            path: string;
            name: string;
            type: components["schemas"]["TypeEnum"];
            size: number;
            /** @description In octal, such as 0644. */
            mode: string;
            /** Format: date-time */
            mtime: string;
            /** @description BLAKE3 of a file's bytes; its ETag. */
            hash: string | null;
            target: string | null;
        };
        ErrorReply: {
            error: components["schemas"]["ProblemReply"];
        };
        EventReply: {
            id: number;
            /** Format: date-time */
            time: string;
            actor: string;
            action: string;
            workspace: string | null;
            /** Format: uuid */
            workspace_id: string | null;
            target: string | null;
            outcome: components["schemas"]["OutcomeEnum"];
            execution: string | null;
            revision: number | null;
            detail: {
                [key: string]: unknown;
            };
            seq: number;
            prev_hash: string;
            key_id: string;
            hash: string;
            /** @description Oldest first. */
            reviews: components["schemas"]["ReviewReply"][];
        };
        Exec: {
            /** @description A bash script, or an ES module. */
            source: string;
            /** @description Default: `"auto"`. */
            backend?: string;
            /** @description Default: the session's, or /workspace. */
            cwd?: string;
            /** @description Added to the workspace's own. */
            env?: {
                [key: string]: string;
            };
            /** @description In the chosen encoding. Default: `""`. */
            stdin?: string | null;
            /** @description JavaScript only. */
            input?: unknown;
            timeout_ms?: number | null;
            id?: string | null;
            /** @description Default: `true`. */
            wait?: boolean;
            /** Format: int64 */
            wait_ms?: number | null;
            /** @description Default: `"utf8"`. */
            encoding?: components["schemas"]["EncodingEnum"];
            /** @description What is not committed is held back. Default: `"always"`. */
            commit?: components["schemas"]["CommitEnum"];
            /** @description For a server or a watcher. Default: `false`. */
            background?: boolean;
            /** @description stdin stays open. Default: `false`. */
            interactive?: boolean;
            /** @description It runs on a terminal of this size. */
            tty?: components["schemas"]["Size"] | null;
            /** @description The directory and exported variables carry over. */
            session?: string | null;
            /** @description `source` is a cell. */
            kernel?: (components["schemas"]["KernelEnum"] | components["schemas"]["NullEnum"]) | null;
        };
        /** @enum {string} */
        FilesEnum: "fuse" | "copy";
        ForkFields: {
            revision?: number | null;
            snapshot?: string | null;
            name: string;
            /** @description Seconds until it is deleted. null: never. */
            expires_in?: number | null;
        };
        GitFields: {
            /** @description What follows `git`. */
            argv: string[];
            /** @description Default: `"/workspace"`. */
            cwd?: string;
            /** @description Such as GIT_AUTHOR_NAME. */
            env?: {
                [key: string]: string;
            };
            /** @description Default: `""`. */
            stdin?: string;
            /** @description Default: `"always"`. */
            commit?: components["schemas"]["CommitEnum"];
        };
        ImportedReply: {
            revision: number;
            entries: number;
            conflicts: components["schemas"]["OverwrittenReply"][];
            skipped: components["schemas"]["SkippedReply"][];
        };
        /** @enum {string} */
        IncludeEnum: "npm" | "pypi" | "debian" | "github";
        Input: {
            /** @description Default: `""`. */
            data?: string;
            /** @description Default: `"utf8"`. */
            encoding?: components["schemas"]["EncodingEnum"];
            /** @description End the input, after `data`. Default: `false`. */
            close?: boolean;
        };
        JobReply: {
            pid: number;
            command: string;
        };
        /** @enum {string} */
        KernelEnum: "python";
        Kill: {
            /** @description SIGKILL follows after a second. Default: `"SIGTERM"`. */
            signal?: string;
            /** @description If it has ended, kill the jobs that it left. Default: `false`. */
            jobs?: boolean;
        };
        /** @enum {string} */
        KindEnum: "container" | "shell" | "javascript";
        /** @enum {string} */
        LostEnum: "processes" | "sessions" | "kernels" | "tmp" | "system_files";
        MatchReply: {
            path: string;
            line: number;
            text: string;
            before?: string[];
            after?: string[];
            /** @description Only if it is not UTF-8. */
            encoding?: string;
        };
        MediaReply: {
            media_type: string;
            /** @description Base64. */
            data: string;
        };
        MergeFields: {
            /** @description A fork of this workspace, or its parent. */
            source: string;
            /** @description Of the source. Default: its newest. */
            revision?: number | null;
            /** @description `skip` keeps this workspace's version, and `overwrite` takes the source's. Default: `"fail"`. */
            on_conflict?: components["schemas"]["OnConflictEnum"];
            /** @description Default: `false`. */
            dry_run?: boolean;
        };
        /** @enum {string} */
        ModeEnum: "none" | "all" | "custom" | "direct";
        MountFields: {
            /** @description It must be missing, or an empty directory. */
            path: string;
            /** @description The name of a mount source. */
            source: string;
            mode?: components["schemas"]["AccessEnum"];
        };
        MountReply: {
            id: number;
            path: string;
            /** @description Null for the skills. */
            source: string | null;
            mode: string;
            /** @description unloaded, loaded, writing or failed. */
            state: string;
            /** @description For git, the commit. */
            version: string | null;
            /** @description Files that wait to be written back. */
            pending: number;
            skipped: components["schemas"]["SkippedReply"][];
            error: components["schemas"]["ProblemReply"] | null;
            /** Format: date-time */
            retry_at: string | null;
            /** Format: date-time */
            loaded_at: string | null;
            /** Format: date-time */
            created_at: string;
        };
        MountSourceFields: {
            name: string;
            kind: components["schemas"]["MountSourceKindEnum"];
            /** @description A prefix, a folder's absolute path, or a URL. */
            location: string;
            /** @description For git. Default: HEAD. */
            ref?: string;
            /** @description For storage: it may be mounted read-write. */
            writable?: boolean;
        };
        /** @enum {string} */
        MountSourceKindEnum: "storage" | "folder" | "git";
        MountSourceReply: {
            name: string;
            kind: string;
            /** @description Null without `operator`. */
            location: string | null;
            ref: string;
            writable: boolean;
            /** Format: date-time */
            created_at: string;
        };
        NetworkErrorReply: {
            host: string;
            port: number;
            message: string;
        };
        NewArtifact: {
            name: string;
            /** @description Default: `""`. */
            description?: string;
            /** @description A repository to import, under the policy. Default: `""`. */
            url?: string;
            /** @description Import only this branch or tag. Default: `""`. */
            branch?: string;
        };
        NewArtifactReply: {
            name: string;
            remote: string;
            description: string;
            size: number;
            imported_from: string | null;
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            pushed_at: string | null;
            default_branch: string;
            refs: {
                [key: string]: string;
            };
            /** @description It may push. Shown only here. */
            token: string;
            token_id: number;
            /** Format: date-time */
            token_expires_at: string;
        };
        NewArtifactToken: {
            /** @description Default: `"read"`. */
            scope?: components["schemas"]["ScopeEnum"];
            /** @description Seconds. Default: `604800`. */
            expires_in?: number;
        };
        NewArtifactTokenReply: {
            id: number;
            prefix: string;
            scope: components["schemas"]["ScopeEnum"];
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at: string;
            /** @description Shown only here. */
            token: string;
        };
        NewAsset: {
            path: string;
            /** @description Seconds. Default: `3600`. */
            expires_in?: number;
        };
        NewDirectory: {
            path: string;
            /** @example 0644 */
            mode?: string;
            /** @description Default: `false`. */
            exist_ok?: boolean;
        };
        NewLink: {
            path: string;
            /** @description Stored as written. */
            target: string;
        };
        NewMode: {
            path: string;
            /** @example 0644 */
            mode: string;
        };
        NewName: {
            /** @description Default: its old one. */
            name?: string;
        };
        NewSnapshot: {
            name: string;
            /** @description Default: the newest. */
            revision?: number | null;
        };
        NewTemplate: {
            name: string;
            /** @description Its files and system files are saved. */
            workspace: string;
            /** @description If the name is taken. Default: `false`. */
            replace?: boolean;
            /** @description An execution, whose output is the log. */
            log_of?: string | null;
        };
        NewTime: {
            path: string;
            /**
             * Format: int64
             * @description The time of modification, in nanoseconds since 1970. Default: now.
             */
            mtime_ns?: number;
        };
        NewToken: {
            name: string;
            scopes?: components["schemas"]["ScopesEnum"][];
            /** @description Limits the token to it. */
            workspace?: string | null;
            /**
             * Format: int64
             * @description Seconds.
             */
            expires_in?: number;
            /** Format: date-time */
            expires_at?: string | null;
            /** @description Those that it may assign. */
            policies?: string[];
        };
        NewTokenReply: {
            id: number;
            name: string;
            /** @description The first characters, to tell tokens apart. */
            prefix: string;
            scopes: string[];
            policies: string[];
            workspace: string | null;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at: string | null;
            /** Format: date-time */
            last_used_at: string | null;
            /** @description Shown only here. */
            token: string;
        };
        NewWorkspace: {
            name: string;
            /** @description Default: all. [] is files only. */
            backends?: string[] | null;
            /** @description A policy for each backend, or for `default`. */
            egress?: {
                [key: string]: string;
            };
            env?: {
                [key: string]: string;
            };
            labels?: {
                [key: string]: string;
            };
            /** @description Paths, or `**\/NAME`, that stay on the container's disk. */
            local_paths?: string[];
            /** @description Mounts a guide for agents at /workspace/.agents/skills. */
            skills?: boolean;
            /** @description Whether installed packages, dotfiles and local paths outlast the container. Default: true. Turning it off discards them. */
            keep_system?: boolean;
            /** @description Seconds until it is deleted. null: never. */
            expires_in?: number | null;
            /** @description It starts with that one's files and system files. */
            template?: string;
        };
        /** @enum {unknown} */
        NullEnum: null;
        /** @enum {string} */
        OnConflictEnum: "fail" | "skip" | "overwrite";
        /** @enum {string} */
        OutcomeEnum: "allowed" | "denied" | "error";
        OverwrittenReply: {
            path: string;
        };
        PatchedPolicyFields: {
            name?: string;
            /** @description Default: custom. */
            mode?: components["schemas"]["ModeEnum"];
            rules?: components["schemas"]["RuleFields"][];
            /** @description Ready-made policies, whose rules count as its own. */
            include?: components["schemas"]["IncludeEnum"][];
            /** @description Private networks that allowed hosts may resolve to. */
            allow_networks?: string[];
            secrets?: string[];
            report_only?: boolean;
        };
        PatchedSecretFields: {
            name?: string;
            value?: string;
            /** @description Names, or `*.example.com`. */
            hosts?: string[];
            /** @description Default: Authorization. */
            header?: string;
            /** @description Such as `Bearer {value}` or `Basic {base64}`. */
            format?: string;
            env?: string | null;
        };
        PatchedWorkspaceSettings: {
            name?: string;
            /** @description Default: all. [] is files only. */
            backends?: string[] | null;
            /** @description A policy for each backend, or for `default`. */
            egress?: {
                [key: string]: string;
            };
            env?: {
                [key: string]: string;
            };
            labels?: {
                [key: string]: string;
            };
            /** @description Paths, or `**\/NAME`, that stay on the container's disk. */
            local_paths?: string[];
            /** @description Mounts a guide for agents at /workspace/.agents/skills. */
            skills?: boolean;
            /** @description Whether installed packages, dotfiles and local paths outlast the container. Default: true. Turning it off discards them. */
            keep_system?: boolean;
            /** @description Seconds until it is deleted. null: never. */
            expires_in?: number | null;
        };
        PathAtReply: {
            path: string;
            revision: number;
        };
        PathsToDelete: {
            paths: string[];
        };
        PolicyFields: {
            name: string;
            /** @description Default: custom. */
            mode?: components["schemas"]["ModeEnum"];
            rules?: components["schemas"]["RuleFields"][];
            /** @description Ready-made policies, whose rules count as its own. */
            include?: components["schemas"]["IncludeEnum"][];
            /** @description Private networks that allowed hosts may resolve to. */
            allow_networks?: string[];
            secrets?: string[];
            report_only?: boolean;
        };
        PolicyReply: {
            name: string;
            /** @description Default: custom. */
            mode: components["schemas"]["ModeEnum"];
            rules: components["schemas"]["RuleFields"][];
            /** @description Ready-made policies, whose rules count as its own. */
            include: components["schemas"]["IncludeEnum"][];
            /** @description Private networks that allowed hosts may resolve to. */
            allow_networks: string[];
            secrets: string[];
            report_only: boolean;
            built_in: boolean;
            /** @description False for direct. */
            audited: boolean;
        };
        PortReply: {
            port: number;
            /** @description Null if the process is another user's. */
            pid: number | null;
            command: string;
            execution: string | null;
        };
        PreviewFields: {
            port: number;
            /** @description Seconds. Default: `3600`. */
            expires_in?: number;
            /** @description Default: the one that `auto` uses. */
            backend?: string | null;
        };
        PreviewReply: {
            id: string;
            url: string;
            port: number;
            backend: string;
            created_by: string;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at: string;
        };
        ProblemReply: {
            code: string;
            message: string;
            path?: string;
            paths?: string[];
        };
        ProcessReply: {
            pid: number;
            ppid: number;
            command: string;
            /** @description The one that started it. */
            execution: string | null;
            is_kernel: boolean;
        };
        PurgeFields: {
            path: string;
        };
        PurgedReply: {
            revision: number;
            /** @description Other paths that have, or had, the same contents. */
            copies: components["schemas"]["PathAtReply"][];
        };
        ReplayOptions: {
            /** @description Only these. */
            paths?: string[] | null;
            /** @description Default: `"fail"`. */
            on_conflict?: components["schemas"]["OnConflictEnum"];
            /** @description Default: `false`. */
            dry_run?: boolean;
        };
        RestartReply: {
            lost: components["schemas"]["LostEnum"][];
            message: string;
        };
        RestoreFields: {
            revision?: number | null;
            snapshot?: string | null;
            /** @description Default: the whole tree. */
            path?: string;
            /** @description Default: `false`. */
            dry_run?: boolean;
        };
        ResultReply: {
            /** @description Null if none was made. */
            revision: number | null;
            changes: components["schemas"]["ChangesReply"];
            /** @description Others' work that was overwritten. */
            conflicts: components["schemas"]["OverwrittenReply"][];
            skipped: components["schemas"]["SkippedReply"][];
            id: string;
            actor: string;
            backend: string;
            backend_reason: string | null;
            status: components["schemas"]["StatusEnum"];
            exit_code: number | null;
            truncated: boolean;
            /** @description In a list, null if above 4 KiB. */
            value: unknown;
            duration_ms: number | null;
            commit: components["schemas"]["CommitEnum"];
            committed: boolean;
            /**
             * Format: date-time
             * @description It can be applied until then.
             */
            held_until: string | null;
            purged: boolean;
            overlapped_with: string[];
            /** @description Paths at or below which its work could not be told from another's. */
            uncertain: string[];
            /** @description What the gateway denied while it ran. */
            denied: components["schemas"]["DenialReply"][];
            /** @description Allowed servers that it could not reach. */
            network_errors: components["schemas"]["NetworkErrorReply"][];
            error: components["schemas"]["ProblemReply"] | null;
            parent: string | null;
            /** @description Those that it made in the background, on a terminal or by calls in Code Mode, or that applied it in parts. */
            revisions: number[];
            background: boolean;
            interactive: boolean;
            tty: boolean;
            session: string | null;
            kernel: string | null;
            /** @description What it left running. */
            jobs: components["schemas"]["JobReply"][];
            /** @description What was lost with the last container. */
            restarted: components["schemas"]["RestartReply"] | null;
            /** @description Whole only in GET of one execution. */
            source: string;
            encoding: string;
            output_dropped: boolean;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            started_at: string | null;
            /** Format: date-time */
            finished_at: string | null;
            stdout: string;
            stderr: string;
            /** @description What a cell showed, by MIME type. Binary is in base64. */
            results: {
                [key: string]: unknown;
            }[];
        };
        ReviewReply: {
            /** Format: date-time */
            time: string;
            actor: string;
            verdict: components["schemas"]["VerdictEnum"];
            note: string;
        };
        RevisionMadeReply: {
            revision: number;
        };
        RevisionReply: {
            revision: number;
            /** Format: date-time */
            time: string;
            actor: string;
            /** @description The action of its audit event. */
            operation: string;
            target: string | null;
            execution: string | null;
            /** @description Null for the file routes. */
            changes: components["schemas"]["ChangesReply"] | null;
            undoes: number | null;
            restores: number | null;
            /** @description The executions whose jobs may have written it. */
            jobs_of: string[];
            /** @description Paths at or below which its work could not be told from another's. */
            uncertain: string[];
            conflicts: components["schemas"]["OverwrittenReply"][];
            snapshots: string[];
            size: number;
            entries: number;
        };
        RuleFields: {
            action: components["schemas"]["ActionEnum"];
            /** @description A name or an address, `*.example.com`, or `*`. */
            host: string;
            /** @description Default: 80 and 443 for an allow, and every port for a deny. */
            ports?: (number | string)[];
            /** @description Default: all. */
            methods?: string[];
            path_prefix?: string;
        };
        /** @enum {string} */
        ScopeEnum: "read" | "write";
        /** @enum {string} */
        ScopesEnum: "read" | "write" | "exec" | "manage" | "audit" | "admin" | "operator";
        SecretFields: {
            name: string;
            value: string;
            /** @description Names, or `*.example.com`. */
            hosts: string[];
            /** @description Default: Authorization. */
            header?: string;
            /** @description Such as `Bearer {value}` or `Basic {base64}`. */
            format?: string;
            env?: string | null;
        };
        SecretReply: {
            name: string;
            hosts: string[];
            header: string;
            format: string;
            env: string | null;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            updated_at: string;
        };
        Size: {
            cols: number;
            rows: number;
        };
        SkippedReply: {
            path: string;
            reason: string;
        };
        SmallFilesReply: {
            revision: number;
            /** @description Each name's contents, in base64. */
            files: {
                [key: string]: string;
            };
        };
        SnapshotReply: {
            name: string;
            revision: number;
            actor: string;
            /** Format: date-time */
            created_at: string;
        };
        /** @enum {string} */
        StateEnum: "running" | "stopped";
        /** @enum {string} */
        StatusEnum: "queued" | "running" | "completed" | "failed" | "cancelled" | "timed_out" | "lost";
        SummaryReply: {
            /** @description Null if none was made. */
            revision: number | null;
            changes: components["schemas"]["ChangesReply"];
            /** @description Others' work that was overwritten. */
            conflicts: components["schemas"]["OverwrittenReply"][];
            skipped: components["schemas"]["SkippedReply"][];
            id: string;
            actor: string;
            backend: string;
            backend_reason: string | null;
            status: components["schemas"]["StatusEnum"];
            exit_code: number | null;
            truncated: boolean;
            /** @description In a list, null if above 4 KiB. */
            value: unknown;
            duration_ms: number | null;
            commit: components["schemas"]["CommitEnum"];
            committed: boolean;
            /**
             * Format: date-time
             * @description It can be applied until then.
             */
            held_until: string | null;
            purged: boolean;
            overlapped_with: string[];
            /** @description Paths at or below which its work could not be told from another's. */
            uncertain: string[];
            /** @description What the gateway denied while it ran. */
            denied: components["schemas"]["DenialReply"][];
            /** @description Allowed servers that it could not reach. */
            network_errors: components["schemas"]["NetworkErrorReply"][];
            error: components["schemas"]["ProblemReply"] | null;
            parent: string | null;
            /** @description Those that it made in the background, on a terminal or by calls in Code Mode, or that applied it in parts. */
            revisions: number[];
            background: boolean;
            interactive: boolean;
            tty: boolean;
            session: string | null;
            kernel: string | null;
            /** @description What it left running. */
            jobs: components["schemas"]["JobReply"][];
            /** @description What was lost with the last container. */
            restarted: components["schemas"]["RestartReply"] | null;
            /** @description Whole only in GET of one execution. */
            source: string;
            encoding: string;
            output_dropped: boolean;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            started_at: string | null;
            /** Format: date-time */
            finished_at: string | null;
        };
        TeamReply: {
            name: string;
            /** @description null is no limit. */
            limits: components["schemas"]["AmountsReply"];
            usage: components["schemas"]["AmountsReply"];
        };
        TemplateReply: {
            name: string;
            /** @description The workspace that it was saved from. */
            source: string;
            /** @description Of its files in /workspace. */
            size: number;
            system_bytes: number;
            /** @description The one that gets its system files, if it has any. */
            backend: string;
            local_paths: string[];
            /** @description Credentials, shell history and mounts that it does not carry. */
            left_out: string[];
            created_by: string;
            /** Format: date-time */
            created_at: string;
        };
        TokenReply: {
            id: number;
            name: string;
            /** @description The first characters, to tell tokens apart. */
            prefix: string;
            scopes: string[];
            policies: string[];
            workspace: string | null;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            expires_at: string | null;
            /** Format: date-time */
            last_used_at: string | null;
        };
        ToolReply: {
            name: string;
            description: string;
            /** @description JSON Schema. */
            input_schema: {
                [key: string]: unknown;
            };
            read_only: boolean;
        };
        ToolResultReply: {
            /** @description For a model. */
            text: string;
            media: components["schemas"]["MediaReply"][];
            /** @description For a program. */
            data: {
                [key: string]: unknown;
            };
            /** @description A command could not run to its end. */
            is_error: boolean;
            /** @description If it made one. */
            revision: number | null;
        };
        Transfer: {
            source: string;
            /** @description The new path itself, not the directory to go into. */
            destination: string;
            /** @description False refuses to replace. Default: `true`. */
            overwrite?: boolean;
            /** @description Replace only a file that has this hash. */
            if_match?: string;
        };
        Trial: {
            /** @description Without a scheme, it is taken as https. */
            url: string;
            /** @description Default: `"GET"`. */
            method?: string;
        };
        /** @enum {string} */
        TypeEnum: "file" | "directory" | "symlink";
        UpdateReply: {
            path: string;
            entry: components["schemas"]["EntryReply"] | null;
            /** @description It was made, removed or moved, so all below it may differ too. */
            replaced: boolean;
        };
        UpdatesReply: {
            /** Format: uuid */
            workspace_id: string;
            revision: number;
            /** @description The token has the scope `write`. */
            can_write: boolean;
            /** @description Parents come first. Null if anything may have changed. */
            paths: components["schemas"]["UpdateReply"][] | null;
        };
        /** @enum {string} */
        VerdictEnum: "flagged" | "reviewed";
        VerdictReply: {
            allowed: boolean;
            rule: string;
            reason: string;
            /** @description Allowed only by `report_only`. */
            would_deny: boolean;
            secrets: string[];
        };
        VerificationReply: {
            ok: boolean;
            events: number;
            /** @description The last `seq` signed. */
            checkpoint: number | null;
            faults: string[];
            /** @description The `seq` of each event at fault, or next to missing ones. */
            suspects: number[];
        };
        WorkspaceInfoReply: {
            /** Format: uuid */
            id: string;
            name: string;
            backends: string[];
            egress: {
                [key: string]: string;
            };
            /** @description Values are null without `exec` or `manage`, or if their key is lost. */
            env: {
                [key: string]: string | null;
            };
            labels: {
                [key: string]: string;
            };
            local_paths: string[];
            skills: boolean;
            /** @description The workspace that it is a fork of, while that exists. */
            parent: string | null;
            keep_system: boolean;
            /** @description The one that it was made from, or empty. */
            template: string;
            /** @description Its kept system files, beyond the template's. */
            system_bytes: number;
            /** Format: date-time */
            expires_at: string | null;
            /** Format: date-time */
            created_at: string;
            /** @description Null if the store is damaged. */
            revision: number | null;
            size: number | null;
            entries: number | null;
            stored_bytes: number | null;
        };
        WrittenReply: {
            path: string;
            name: string;
            type: components["schemas"]["TypeEnum"];
            size: number;
            /** @description In octal, such as 0644. */
            mode: string;
            /** Format: date-time */
            mtime: string;
            /** @description BLAKE3 of a file's bytes; its ETag. */
            hash: string | null;
            target: string | null;
            revision: number;
            /** @description If another writer changed it during the upload. */
            conflicts: components["schemas"]["OverwrittenReply"][];
        };
        audit_list_query: {
            /** @description `file.write`, or `file` for the whole family. */
            action?: string;
            /** @description As events show it, or a token's name. */
            actor?: string;
            execution?: string;
            /** @description Those that were allowed. */
            hide_reads?: boolean;
            /** @enum {string} */
            outcome?: "allowed" | "denied" | "error";
            /** @enum {string} */
            review?: "flagged" | "reviewed";
            /** Format: int64 */
            seq?: number;
            /** @description A timestamp, a date in UTC, or an age such as `2h`. */
            since?: string;
            /** @description Anywhere in the event. */
            text?: string;
            /** @description Likewise. All of a date's day is included. */
            until?: string;
            workspace?: string;
        };
        audit_export_query: {
            /** @description `file.write`, or `file` for the whole family. */
            action?: string;
            /** @description As events show it, or a token's name. */
            actor?: string;
            execution?: string;
            /** @enum {string} */
            format?: "jsonl" | "csv";
            /** @description Those that were allowed. */
            hide_reads?: boolean;
            /** @enum {string} */
            outcome?: "allowed" | "denied" | "error";
            /** @enum {string} */
            review?: "flagged" | "reviewed";
            /** Format: int64 */
            seq?: number;
            /** @description A timestamp, a date in UTC, or an age such as `2h`. */
            since?: string;
            /** @description Anywhere in the event. */
            text?: string;
            /** @description Likewise. All of a date's day is included. */
            until?: string;
            workspace?: string;
        };
        token_revoke_query: {
            /** @description For rotating a token: its commands and jobs go on. */
            keep_running?: boolean;
        };
        archive_export_query: {
            /** @description Default: /workspace. */
            path?: string;
            /** @description Default: the newest. */
            revision?: number;
        };
        archive_import_query: {
            /** @description Of names that the archive does not mark as UTF-8, such as Shift_JIS or CP850. `binary` keeps their bytes. */
            encoding?: string;
            /** @description Store `__MACOSX` and AppleDouble `._` files too. */
            keep_mac_metadata?: boolean;
            path?: string;
            /** @description Empty `path` first. */
            replace?: boolean;
        };
        container_read_query: {
            backend?: string;
        };
        container_stop_query: {
            backend?: string;
        };
        container_file_read_query: {
            backend?: string;
        };
        container_file_write_query: {
            backend?: string;
            /**
             * @description Default: the file's own, or 0644.
             * @example 0644
             */
            mode?: string;
        };
        container_file_delete_query: {
            backend?: string;
            recursive?: boolean;
        };
        container_stop_and_keep_query: {
            backend?: string;
        };
        container_sync_query: {
            backend?: string;
        };
        revision_diff_query: {
            /**
             * @description `text` has patches to read, decoded from each file's encoding. `names` leaves the patches out. `patch` is all of them, raw and of any size.
             * @enum {string}
             */
            format?: "json" | "text" | "names" | "patch";
            /** @description Default: the one before `to`. */
            from?: number;
            /** @description False leaves out what git ignores. */
            ignored?: boolean;
            /** @description Only at and below this. */
            path?: string;
            /** @description Default: the newest; without `from`, the newest that is no job's. */
            to?: number;
        };
        exec_watch_query: {
            /** @description Go on behind the message with this `position`. */
            after?: number;
            /** @description Without `after`: how many bytes of scrollback. */
            tail?: number;
        };
        exec_diff_query: {
            /**
             * @description `text` has patches to read, decoded from each file's encoding. `names` leaves the patches out. `patch` is all of them, raw and of any size.
             * @enum {string}
             */
            format?: "json" | "text" | "names" | "patch";
            /** @description Only what is not yet applied. */
            held?: boolean;
            /** @description False leaves out what git ignores. */
            ignored?: boolean;
            /** @description Only at and below this. */
            path?: string;
        };
        exec_events_query: {
            /** @description Go on while its jobs can write. */
            jobs?: boolean;
        };
        exec_output_query: {
            /** @enum {string} */
            stream?: "stdout" | "stderr";
            /** @description Only the last bytes. */
            tail?: number;
        };
        file_read_query: {
            revision?: number;
        };
        file_write_query: {
            /**
             * @description Default: the file's own, or 0644.
             * @example 0644
             */
            mode?: string;
            /**
             * Format: int64
             * @description The time of modification, in nanoseconds since 1970. Default: now.
             */
            mtime_ns?: number;
        };
        file_delete_query: {
            recursive?: boolean;
        };
        file_changes_query: {
            /**
             * Format: int64
             * @description The last reply's `revision`.
             */
            since?: number;
        };
        file_encoding_query: {
            /** @description Overrides the guess, such as Shift_JIS. */
            encoding?: string;
            /** @description Default: /workspace. */
            path?: string;
            /** @description Default: the newest. */
            revision?: number;
        };
        file_find_query: {
            /** @description A glob for what to leave out, with all below it. Repeatable. */
            exclude?: string[];
            /** @description Default: /workspace. */
            path?: string;
            /** @description A glob. Without a slash it matches a name at any depth. Repeatable. */
            pattern?: string[];
            /** @description Default: the newest. */
            revision?: number;
            /** @enum {string} */
            type?: "file" | "directory" | "symlink";
        };
        file_grep_query: {
            context?: number;
            /** @description Overrides the guess, such as Shift_JIS. */
            encoding?: string;
            /** @description A glob for what to leave out, with all below it. Repeatable. */
            exclude?: string[];
            ignore_case?: boolean;
            /** @description A glob for the files to search. Repeatable. */
            include?: string[];
            /** @description Default: /workspace. */
            path?: string;
            query: string;
            /** @description RE2 syntax. */
            regex?: boolean;
            /** @description Default: the newest. */
            revision?: number;
        };
        file_list_query: {
            /** @description Default: /workspace. */
            path?: string;
            /** @description Default: the newest. */
            revision?: number;
        };
        file_read_many_query: {
            /** @description A file in `path`. Repeatable. */
            name: string[];
            /** @description Default: /workspace. */
            path?: string;
            /** @description Default: the newest. */
            revision?: number;
        };
        file_stat_query: {
            /** @description Describe a link's target. */
            follow?: boolean;
            /** @description Default: /workspace. */
            path?: string;
            /** @description Default: the newest. */
            revision?: number;
        };
        workspace_compare_query: {
            /** @enum {string} */
            format?: "json" | "text" | "names";
            /** @description False leaves out what git ignores. */
            ignored?: boolean;
            /** @description Only at and below this. */
            path?: string;
            /** @description Of the source. Default: its newest. */
            revision?: number;
            /** @description A fork of this workspace, or its parent. */
            source: string;
        };
        mount_delete_query: {
            /** @description Give up the changes that cannot be written back. */
            force?: boolean;
        };
        port_list_query: {
            backend?: string;
        };
        port_connect_query: {
            backend?: string;
        };
        process_list_query: {
            backend?: string;
        };
        process_kill_query: {
            backend?: string;
        };
        revision_list_query: {
            /** @description False leaves out background jobs'. */
            jobs?: boolean;
            /** @description Only those that changed it, or what is below it. */
            path?: string;
        };
        tool_list_for_workspace_query: {
            /** @description List `code` in their place. */
            code_mode?: boolean;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
