<#
.SYNOPSIS
Installs the pointprior engine for the current user, then its CloudCompare or QGIS plugin.
.PARAMETER For
The host that gets the plugin: cloudcompare, qgis or both.
.PARAMETER Directory
The directory of the engine's virtual environment. An environment of an unsupported Python is recreated.
.PARAMETER Wheels
A directory of wheels, by default dist beside this script. A thinqpbo wheel in it makes a C++ compiler unnecessary.
If it also holds torch, it must hold every dependency, and nothing is downloaded.
.PARAMETER Cuda
The name of the PyTorch index that is used on a machine with an NVIDIA GPU, or cpu for the CPU build.
The default is the CUDA version of torch 2.16's standard build.
.EXAMPLE
powershell -ExecutionPolicy Bypass -File install.ps1 -For cloudcompare
.EXAMPLE
powershell -ExecutionPolicy Bypass -File install.ps1 -For qgis -Wheels D:\wheels
#>
param(
    [ValidateSet('cloudcompare', 'qgis', 'both')] [string] $For = 'cloudcompare',
    [string] $Directory = (Join-Path $env:LOCALAPPDATA 'pointprior'),
    [string] $Wheels,
    [string] $Cuda = 'cu132'
)
$ErrorActionPreference = 'Stop'
$MinPythonVersion = [version] '3.14'
$TorchRequirement = 'torch>=2.16'

function Invoke-Program {
    $program, $programArguments = $args
    & $program @programArguments
    if ($LASTEXITCODE) { throw "Exit code $LASTEXITCODE from: $args" }
}

# Runs a Python command, given as an array. Returns its version and executable, or $null if it does not run.
function Get-PythonInfo([string[]] $Command) {
    $ErrorActionPreference = 'Continue' # Windows PowerShell would treat redirected stderr as a terminating error.
    if (-not (Get-Command $Command[0] -ErrorAction Ignore)) { return $null }
    $programArguments = @($Command | Select-Object -Skip 1)
    $programArguments += '-c', 'import sys; print(*sys.version_info[:2], sep=chr(46)); print(sys.executable)'
    $version, $executable = & $Command[0] @programArguments 2>$null
    if ($LASTEXITCODE -or -not $executable) { return $null }
    return @{ Version = [version] $version; Executable = $executable }
}

function Find-Python {
    # 3.14 is preferred, because pye57 has no 3.15 build.
    foreach ($command in 'py -3.14', 'py -3', 'python') {
        $info = Get-PythonInfo ($command -split ' ')
        if ($info -and $info.Version -ge $MinPythonVersion) { return $info }
    }
    throw "Python $MinPythonVersion or newer was not found. Run 'winget install Python.Python.3.14', then this script."
}

function Find-Wheel([string] $Package) {
    if (-not $Wheels) { return $null }
    return Get-ChildItem -LiteralPath $Wheels -Filter "$Package-*.whl" | Sort-Object LastWriteTime | Select-Object -Last 1
}

$python = Join-Path $Directory 'Scripts\python.exe'
$pythonInfo = Get-PythonInfo $python
if (-not $pythonInfo -or $pythonInfo.Version -lt $MinPythonVersion) {
    $pythonInfo = Find-Python
    # Only the directories that venv creates are deleted. Any other file in $Directory is the user's.
    if (Test-Path -LiteralPath (Join-Path $Directory 'pyvenv.cfg')) {
        foreach ($name in 'Include', 'Lib', 'Scripts') {
            $path = Join-Path $Directory $name
            if (Test-Path -LiteralPath $path) { Remove-Item -LiteralPath $path -Recurse -Force }
        }
    }
    Write-Host "Creating $Directory with Python $($pythonInfo.Version)"
    Invoke-Program $pythonInfo.Executable -m venv $Directory
}

$defaultWheels = Join-Path $PSScriptRoot 'dist'
if (-not $Wheels -and (Test-Path -LiteralPath $defaultWheels)) { $Wheels = $defaultWheels }
$isOffline = [bool] (Find-Wheel 'torch')
$pipInstall = @('-m', 'pip', 'install', '--upgrade')
if ($Wheels) { $pipInstall += '--find-links', $Wheels }
if ($isOffline) { $pipInstall += '--no-index' }

# thinqpbo is the only dependency that is compiled, so a missing compiler is reported before the long download.
& $python @pipInstall thinqpbo
if ($LASTEXITCODE) {
    throw ("thinqpbo could not be installed. Pass -Wheels with a directory that holds a release's thinqpbo wheel " +
        "for Python $($pythonInfo.Version), or install Visual Studio Build Tools with 'Desktop development with C++'.")
}

# PyPI's torch for Windows has no CUDA support.
if (-not $isOffline -and $Cuda -ne 'cpu' -and (Get-Command nvidia-smi -ErrorAction Ignore)) {
    & $python -m pip install $TorchRequirement --index-url "https://download.pytorch.org/whl/$Cuda"
    if ($LASTEXITCODE) {
        Write-Warning ("The index '$Cuda' has no $TorchRequirement, so the CPU build is installed. " +
            "For the GPU, uninstall torch and pass -Cuda with an index that pytorch.org lists.")
    }
}

$extras = if ($pythonInfo.Version -eq $MinPythonVersion) { 'dialogs,e57' } else { 'dialogs' }
# Beside a checkout the source is installed, unless the caller has named a directory that holds the project's wheel.
$projectWheel = Find-Wheel 'pointprior'
$hasSource = Test-Path -LiteralPath (Join-Path $PSScriptRoot 'pyproject.toml')
$useWheel = $projectWheel -and ($isOffline -or -not $hasSource -or $PSBoundParameters.ContainsKey('Wheels'))
$project = if ($useWheel) { $projectWheel.FullName } else { $PSScriptRoot }
Invoke-Program $python @pipInstall "${project}[$extras]"

Invoke-Program $python -m pointprior doctor
foreach ($hostName in 'cloudcompare', 'qgis') {
    if ($For -in $hostName, 'both') { Invoke-Program $python -m pointprior install $hostName }
}
