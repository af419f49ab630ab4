// An ASP.NET service on loopback, with middleware, a controller and JSON. It prints the URL to ask for.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Security.Cryptography;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
builder.WebHost.UseUrls("http://127.0.0.1:0");
builder.Services.AddControllers();
builder.Services.AddResponseCompression();
var app = builder.Build();
app.UseResponseCompression();
app.MapControllers();
await app.StartAsync();
Console.WriteLine($"{app.Urls.First()}/orders/7?filter=item-1.*5");
await app.WaitForShutdownAsync();

public record Item(string Name, decimal Price, string Digest);

[ApiController]
public class OrdersController : ControllerBase {
    [HttpGet("/orders/{id}")]
    public async Task<List<Item>> Get(int id, string filter) {
        var wanted = Enumerable.Range(0, 400).Select(number => $"item-{number * id}").Where(name => Regex.IsMatch(name, filter));
        var items = wanted.Select(name => new Item(name, name.Length * 1.25m, Digest(name))).ToList();
        await Task.Yield();
        return items.OrderBy(item => item.Digest).ToList();
    }

    static string Digest(string name) => Convert.ToHexString(SHA256.HashData(Encoding.UTF8.GetBytes(name)));
}
