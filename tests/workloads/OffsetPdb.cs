// Writes a PDB for the runtime's own ReadyToRun library. In it, each IL offset of List<T>.ForEach has the line 1000 + offset.
using System.Collections.Generic;
using System.Collections.Immutable;
using System.IO;
using System.Linq;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;

var image = new PEReader(File.OpenRead(typeof(object).Assembly.Location));
var entry = image.ReadDebugDirectory().First(it => it.Type == DebugDirectoryEntryType.CodeView);
var id = new BlobContentId(image.ReadCodeViewDebugDirectoryData(entry).Guid, entry.Stamp);

// A signature, and then for each point the step in the IL, its lines, its columns, and the steps of its line and column.
var points = new BlobBuilder();
foreach (int number in new[] { 0, 0, 0, 1, 1000, 1 }) points.WriteCompressedInteger(number);
for (int offset = 1; offset < 500; offset++) points.WriteBytes(new byte[] { 1, 0, 1, 2, 0 });

var tables = new MetadataBuilder();
var document = tables.AddDocument(tables.GetOrAddDocumentName("/offsets/List.cs"), default, default, default);
int row = typeof(List<>).GetMethod("ForEach").MetadataToken & 0xffffff;
for (int before = 1; before < row; before++) tables.AddMethodDebugInformation(default, default);
tables.AddMethodDebugInformation(document, tables.GetOrAddBlob(points));

var pdb = new BlobBuilder();
new PortablePdbBuilder(tables, ImmutableArray.Create(new int[MetadataTokens.TableCount]), default, _ => id).Serialize(pdb);
File.WriteAllBytes(args[0], pdb.ToArray());
