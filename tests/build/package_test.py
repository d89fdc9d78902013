"""What `cmake --install` delivers, and what find_package accepts. None of it needs a compiler or Boost."""

import re
from pathlib import Path

from consumers import configure_command, expect_refusal, install, outside_the_checkout
from toolchains import INCLUDE, LIBRARY, ROOT, expect, run

NO_TOOLS = {"CMAKE_CXX_COMPILER": "/no/compiler", "CMAKE_DISABLE_FIND_PACKAGE_Boost": "ON"}
EXPORTER = f"""
cmake_minimum_required(VERSION 3.24)
project(exporter NONE)
set(FUSEDOPS_INSTALL ON)
add_subdirectory("{ROOT}" fusedops)
add_library(layers INTERFACE)
target_link_libraries(layers INTERFACE fusedops::fusedops)
install(TARGETS layers EXPORT layers)
install(EXPORT layers DESTINATION share/cmake/layers)
"""
REPORT = """
get_directory_property(targets IMPORTED_TARGETS)
message(STATUS "found ${fusedops_VERSION} with [${targets}]")
"""


def files_in(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finding(prefix: Path, *requests: str) -> list[str | Path]:
    project = prefix.parent / "finder"
    project.mkdir(exist_ok=True)
    finds = "".join(f"find_package(fusedops {request})\n" for request in requests)
    (project / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\n{finds}{REPORT}")
    return [*configure_command(project, project / "build", CMAKE_PREFIX_PATH=prefix, **NO_TOOLS), "--fresh"]


def check_export_by_another_project(folder: Path) -> None:
    project = folder / "exporter"
    project.mkdir()
    (project / "CMakeLists.txt").write_text(EXPORTER)
    run(*configure_command(project, project / "build"))
    run("cmake", "--install", project / "build", "--prefix", project / "prefix")
    output = run(*finding(project / "prefix", "REQUIRED"))
    expect("with [fusedops::fusedops]" in output, output)


def main() -> None:
    major, minor, patch = map(int, re.findall(r"_VERSION_\w+ (\d+)", (LIBRARY / "core/version.hpp").read_text()))
    version = f"{major}.{minor}.{patch}"
    with outside_the_checkout() as folder:
        prefix = install(folder, **NO_TOOLS)
        expect(files_in(prefix / "include") == files_in(INCLUDE), "the installed headers are not those of include/")
        licence = prefix / "share/licenses/fusedops/LICENSE"
        expect(licence.read_text() == (ROOT / "LICENSE").read_text(), "the installed licence differs")

        requests = f"{version} EXACT REQUIRED", f"{major}.0 REQUIRED OPTIONAL_COMPONENTS host precompiled"
        output = run(*finding(prefix, *requests))
        expect(f"found {version} with [fusedops::fusedops]" in output, output)

        for request, message in {
            f"{major}.{minor + 1}": "compatible with requested version",
            f"{major + 1}.0": "compatible with requested version",
            "COMPONENTS host": "The component host needs Boost.Context",
            "COMPONENTS precompiled": "installed without precompiled ops",
            "COMPONENTS cuda": "There is no component cuda",
        }.items():
            expect_refusal(finding(prefix, f"{request} REQUIRED"), message)

        check_export_by_another_project(folder)


if __name__ == "__main__":
    main()
