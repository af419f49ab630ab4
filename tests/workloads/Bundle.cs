// Bundle HOST FILE...: makes the single-file program single/shop, as `dotnet publish` would with the runtime's package.
using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

HostWriter.CreateAppHost(args[0], "shop", "Shop.dll");
var files = args.Skip(1).Append("shop").Select(path => new FileSpec(path, Path.GetFileName(path)));
var (system, processor) = (OSPlatform.Linux, RuntimeInformation.OSArchitecture);
new Bundler("shop", "single", BundleOptions.None, system, processor, Environment.Version, appAssemblyName: "Shop")
    .GenerateBundle(files.ToList());
